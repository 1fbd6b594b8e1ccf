"""`idapl export`: writes a run as one ONNX file, and shows how to run that."""

import sys
from argparse import Namespace

from idapl.cli.classes import opened
from idapl.support.escaping import printable
from idapl.support.wording import counted


def export(options: Namespace) -> None:
    """Prints what was written, how it compares with `predict`, and a program that runs it."""
    classifier, classes = opened(options)
    print("Exporting, which can take a few minutes.", file=sys.stderr)
    exported = classifier.export(options.out, classes, options.check, options.overwrite)
    megabytes, agreement = exported.path.stat().st_size / 1e6, exported.agreement
    listing = counted(len(exported.classes), "class", "classes")
    images = counted(agreement.images, "image" if options.check else "generated image")
    print(f"Wrote {printable(str(exported.path))}: {listing}, {megabytes:,.1f} MB.")
    print(
        f"It answers as idapl predict does in fp32 on {agreement.same:,} of {images}. "
        f"Scores differ by at most {agreement.difference:.2g}."
    )
    print(f"\nTo run it, after pip install onnxruntime numpy pillow:\n\n{exported.usage}", end="")
