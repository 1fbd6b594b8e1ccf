"""CoOp (Zhou et al., 2022): the words before a class name become learned vectors."""

from idapl.config.defaults import coop_precision
from idapl.config.setting import Setting, Settings
from idapl.methods.method import Ruling
from idapl.methods.prompts.context import Context, ContextMethod


def length_of_words(
    length: Setting[int], words: Setting[str], settings: Settings
) -> dict[str, Ruling]:
    """As in CoOp, the number of words in CTX_INIT overrides N_CTX."""
    text = words.within(settings)
    if not (count := len(text.replace("_", " ").split())):
        return {}
    reason = (
        f'{words.key} "{text}" makes {count} vectors. Give as many words as you want vectors, '
        f'or {words.key} "" to start from noise'
    )
    return {length.key: Ruling(count, reason)}


class CoOp(ContextMethod):
    """One context for all classes or, with CSC, one for each."""

    recipe_files = {"images": "vit_b16_ep50_ctxv1"}
    N_CTX = Setting(16, least=1)
    CTX_INIT = Setting("")
    CSC = Setting(False)
    CLASS_TOKEN_POSITION = Setting("end", ("end", "middle", "front"))
    PREC = coop_precision()
    reference_folder = "prompt_learner"
    reference_keys = {r"ctx": "ctx"}

    @classmethod
    def overruled(cls, settings: Settings) -> dict[str, Ruling]:
        return super().overruled(settings) | length_of_words(cls.N_CTX, cls.CTX_INIT, settings)

    def describe_context(self) -> Context:
        return Context(self.N_CTX, self.CTX_INIT, self.CLASS_TOKEN_POSITION, self.CSC)
