"""Every method, by the name that `--trainer` and `--method` take."""

from idapl.errors import unknown
from idapl.methods.cnop import CnOp
from idapl.methods.cocoop import CoCoOp
from idapl.methods.coop import CoOp
from idapl.methods.dualcoop import DualCoOp
from idapl.methods.idapl import CoOpIDAPL, MaPLeIDAPL
from idapl.methods.idapl_plus import IDAPLPlus
from idapl.methods.maple import MaPLe
from idapl.methods.method import Method
from idapl.methods.promptsrc import PromptSRC
from idapl.methods.tai_dpt import TaIDPT
from idapl.methods.zeroshot import ZeroshotCLIP

METHODS: dict[str, type[Method]] = {
    method.__name__: method
    for method in (
        *(ZeroshotCLIP, CoOp, CoCoOp, MaPLe, PromptSRC, CnOp),
        *(CoOpIDAPL, MaPLeIDAPL, IDAPLPlus, TaIDPT, DualCoOp),
    )
}


def method_named(name: str) -> type[Method]:
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    return METHODS[name]
