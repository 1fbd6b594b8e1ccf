"""Ships the top-level configs/ and datasets/ inside the package. All else is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["idapl*"]), "idapl.configs", "idapl.datasets"],
    package_dir={"idapl": "idapl", "idapl.configs": "configs", "idapl.datasets": "datasets"},
    package_data={"": ["**/*.yaml", "**/*.html", "py.typed"]},
    include_package_data=False,
)
