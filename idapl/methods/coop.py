"""CoOp (Zhou et al., 2022): the words before a class name become learned vectors."""

from idapl.config.defaults import PREC
from idapl.config.tree import Config, Setting
from idapl.methods.context import Context, ContextMethod


def context_length(node: Config) -> int:
    """As in CoOp, the number of words in CTX_INIT overrides N_CTX."""
    return len(node.CTX_INIT.replace("_", " ").split()) or node.N_CTX


class CoOp(ContextMethod):
    recipes = {"images": "vit_b16_ep50_ctxv1"}
    settings = {
        "TRAINER.COOP.N_CTX": Setting(16, least=1),
        "TRAINER.COOP.CTX_INIT": Setting(""),
        "TRAINER.COOP.CSC": Setting(False),
        "TRAINER.COOP.CLASS_TOKEN_POSITION": Setting("end", ("end", "middle", "front")),
        "TRAINER.COOP.PREC": PREC,
    }
    reference_folder = "prompt_learner"
    reference_keys = {r"ctx": "ctx"}

    def describe_context(self) -> Context:
        node = self.cfg.TRAINER.COOP
        return Context(context_length(node), node.CTX_INIT, node.CLASS_TOKEN_POSITION, node.CSC)
