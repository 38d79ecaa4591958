"""The advice in the library's messages, as it is typed on a command line."""

from collections.abc import Collection

from gpusel.advice import Advice, AdvisedFunction, AdvisedKeyword, in_python, spell_number


def as_option(options: Collection[str], advice: Advice) -> str:
    """`max_size=3` as `--max-size 3`, for a command whose options have these keywords' names.

    A keyword for which the command has no option keeps Python's spelling.
    """
    if isinstance(advice, AdvisedFunction):
        return f"gpusel {advice.name.replace('_', '-')}"
    if advice == AdvisedKeyword("rows", True):  # that of a result's `save`
        return "--save-rows"
    if advice.name not in options:
        return in_python(advice)
    name = advice.name.replace("_", "-")
    match advice.value:
        case None | True:
            return f"--{name}"
        case False:
            return f"--no-{name}"
        case str(text):
            return f"--{name} {_for_shell(text)}"
        case list(texts):
            return _with_several_values(f"--{name}", texts)
        case number:
            return f"--{name} {spell_number(number)}"


def _with_several_values(flag: str, texts: list[str]) -> str:
    """Spell an option that has several values, as it would be typed in a shell.

    The values are joined by commas. If one holds a comma, a bracket or a backtick, `split_names`
    could not part them again, so the `flag` is repeated for each.
    """
    quoted = [_for_shell(text) for text in texts]
    if any(character in text for text in texts for character in ",()`"):
        return " ".join(f"{flag} {text}" for text in quoted)
    return f"{flag} {','.join(quoted)}"


def _for_shell(text: str) -> str:
    """The text in single quotes, within which a shell changes nothing."""
    return "'" + text.replace("'", "'\\''") + "'"
