"""Every method, by the name that `--trainer` and `--method` take: ours, and those from outside."""

from typing import Any, TypeVar

from idapl.config.defaults import SHARED
from idapl.config.setting import Setting
from idapl.errors import IdaplError, unknown
from idapl.methods import outside
from idapl.methods.frozen.clip_a_self import CLIPASelf
from idapl.methods.frozen.clip_adapter import CLIPAdapter
from idapl.methods.frozen.head.method import IDAPLHead
from idapl.methods.frozen.linear_probe import LinearProbe
from idapl.methods.frozen.tagger import ZeroshotTagger
from idapl.methods.frozen.tip_adapter import TipAdapter
from idapl.methods.frozen.zeroshot import ZeroshotCLIP
from idapl.methods.method import Method
from idapl.methods.multi_label.dualcoop import DualCoOp
from idapl.methods.multi_label.tai_dpt import TaIDPT
from idapl.methods.prompts.cnop import CnOp
from idapl.methods.prompts.cocoop import CoCoOp
from idapl.methods.prompts.coop import CoOp
from idapl.methods.prompts.idapl import CoOpIDAPL, MaPLeIDAPL
from idapl.methods.prompts.idapl_plus import IDAPLPlus
from idapl.methods.prompts.kgcoop import KgCoOp
from idapl.methods.prompts.maple import MaPLe
from idapl.methods.prompts.plot import PLOT
from idapl.methods.prompts.prograd import ProGrad
from idapl.methods.prompts.promptsrc import PromptSRC
from idapl.methods.tuned.clip_lora import CLIPLoRA
from idapl.methods.tuned.ramt import RAMT

M = TypeVar("M", bound=type[Method])

BUILT_IN: dict[str, type[Method]] = {
    method.__name__: method
    for method in (
        *(ZeroshotCLIP, CoOp, CoCoOp, MaPLe, PromptSRC, CnOp),
        *(KgCoOp, ProGrad, PLOT, CLIPAdapter, CLIPASelf, RAMT),
        *(CoOpIDAPL, MaPLeIDAPL, IDAPLPlus, TaIDPT, DualCoOp),
        *(LinearProbe, TipAdapter, CLIPLoRA, IDAPLHead, ZeroshotTagger),
    )
}
HOW_TO_SUPPLY = (
    f"For a method from outside, set {outside.VARIABLE} to the file or module that defines it, "
    "or install its package."
)

_registered: dict[str, type[Method]] = {}
_sources: dict[str, str] = {}  # by name: a digest of the code as it was when registered


def register_method(method: M) -> M:
    """Makes a subclass of `Method` available under its class name. Use it as a decorator.

    Commands find it if `IDAPL_PLUGINS` names its file or module, or if its package lists it in
    the entry-point group `idapl.methods`.
    """
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise IdaplError(f"register_method takes a subclass of idapl.Method, not {method!r}.")
    name = method.__name__
    if method.scorer is Method.scorer:
        raise IdaplError(f"{name} needs a `scorer`, or a base class that has one.")
    # A notebook may define its class again, and a script may be a plug-in as well.
    taken = BUILT_IN.get(name) or _registered.get(name)
    if taken and outside.home_of(taken) != outside.home_of(method):
        raise IdaplError(f"The method name {name} is taken by {outside.home_of(taken)}.")
    _registered[name], _sources[name] = method, outside.source_digest(method)
    return method


def methods() -> dict[str, type[Method]]:
    """All methods by name, after importing the plug-ins that the user has asked for."""
    outside.import_plugins(register_method)
    return BUILT_IN | _registered


def method_named(name: str) -> type[Method]:
    """The method, or an error that says how to get it."""
    known = methods()
    if name not in known:
        raise IdaplError(f"{unknown('method', name, known)} {HOW_TO_SUPPLY}")
    return known[name]


def source_of(name: str) -> str:
    """A digest of an outside method's code. It is empty for ours."""
    method_named(name)
    return _sources.get(name, "")


def all_settings() -> dict[str, Setting[Any]]:
    """Every key that exists: the shared ones and those of each method."""
    settings = dict(SHARED)
    for method in methods().values():
        settings |= method.declared_settings
    return settings
