"""The advice in the library's messages, as it is written in a call from R."""

from collections.abc import Sequence

from gpusel.advice import Advice, AdvisedFunction, spell_number
from gpusel.inputs.quoting import escaped


def in_r(advice: Advice, excluded: Sequence[str] = ()) -> str:
    """Advice in R's spelling, such as `exclude = c("a", "b")` or `scale = TRUE`.

    `excluded` has the columns that R left out before Python saw the data. An advised `exclude`
    takes the place of the caller's, and so has to name them too.
    """
    if isinstance(advice, AdvisedFunction):  # in R the same generic also takes a result
        return f"{advice.name}() of the data"
    match advice.value:
        case None:
            return f"{advice.name} ="
        case bool(switch):
            value = "TRUE" if switch else "FALSE"
        case str(text):
            value = _as_string(text)
        case list(texts):
            if advice.name == "exclude":
                texts = [*excluded, *texts]
            value = f"c({', '.join(map(_as_string, texts))})"
        case number:
            value = spell_number(number)
    return f"{advice.name} = {value}"


def _as_string(text: str) -> str:
    """A user's text as a string in R's code."""
    return escaped(text, '"')
