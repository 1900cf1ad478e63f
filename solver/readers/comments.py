"""A trailing `#` comment, which names a layer and may end in the layer's epilogue."""

import re
from functools import lru_cache
from typing import NamedTuple

from cktune.solver.model.problem import EPILOGUES
from cktune.solver.readers.parsed import two_epilogues

_LONGEST_NAME = 80
# "-#" is a flag of MIOpenDriver, and "#N/A" or "#REF!" is a spreadsheet's error in a cell.
MARK = re.compile(r"(?:^|\s)#(?!N/A|[A-Z/0]+[!?])")
_STEP = re.compile(r"\s*#[0-9]")  # BuildKit starts each line with the number of its step
_WORD = re.compile(r"""[^\s,;:"'`()\[\]]+""")
_IDENTIFIER = re.compile(r"[0-9_./]")
_PROSE = re.compile(
    r"no|not?_.*|non|none|never|neither|nor|zero|null|false|off|w/o?|wo|with|without|sans|minus|.*n"
    r"[\u2019']t|an?|the|its?|is|was|ha[sd]|have|and|or|but|if|for|of|to|before|after|except|than"
    r"|ohne|sin|todo|fixme|forgot|lost|unlike"
    r"|maybe|optional|separate|unused|unfused|absent|tr(y|ied)|check|fix"
    r"|(add|need|lack|miss|skipp?|dropp?|omitt?|stripp?|fold|want|avoid)(s|ed|ing)?"
    r"|(remov|disabl|enabl|ignor|exclud|includ|delet|us|fus)(e|es|ed|ing)"
)


class Comment(NamedTuple):
    name: str = ""
    epilogue: str | None = None
    note: str = ""


def is_comment(line: str) -> bool:
    """Whether the whole line is one."""
    return bool(MARK.match(line.lstrip())) and not _STEP.match(line)


def split_comment(line: str) -> tuple[str, str]:
    step = _STEP.match(line)
    found = MARK.search(line, step.end() if step else 0) if "#" in line else None
    return (line[: found.start()], line[found.end() :]) if found else (line, "")


@lru_cache(maxsize=4096)
def read_comment(comment: str, given: str | None) -> Comment:
    """`given` is the caller's epilogue, which the comment must not contradict."""
    words = _WORD.findall(comment)
    spellings = [re.sub("[-+]", "_", word.lower()).removeprefix("epilogue=") for word in words]
    places = [i for i, spelling in enumerate(spellings) if spelling in EPILOGUES]
    others = [word for i, word in enumerate(words) if i not in places]
    if not _is_label(others, places, spellings):
        places = [i for i in places if "=" in words[i]]
    named = {spellings[i] for i in places} | ({given} if given else set())
    if len(named) > 1:
        raise two_epilogues(named)
    if places:
        comment = " ".join(word for i, word in enumerate(words) if i not in places)
    name = "".join(filter(str.isprintable, " ".join(comment.split())[:_LONGEST_NAME]))
    is_passed_over = not named and any(each != "none" and each in EPILOGUES for each in spellings)
    note = "prose in a comment sets no epilogue; to set one, write `# NAME epilogue=bias`"
    return Comment(name.strip(' ,;"'), next(iter(named), None), note if is_passed_over else "")


def _is_label(name: list[str], places: list[int], spellings: list[str]) -> bool:
    """Whether the comment is a name beside an epilogue, as opposed to prose."""
    if not places or any(_PROSE.fullmatch(word.lower()) for word in name):
        return False
    if len(places) > 1:  # a contradiction, unless it is "bias: None"
        return not name and "none" not in spellings
    if not name:
        return True
    if places[0] == 0:
        return len(name) == 1 and name[0][0].isalpha() and bool(_IDENTIFIER.search(name[0]))
    is_distinct = "_" in spellings[-1] or bool(_IDENTIFIER.search(name[-1]))
    return places[0] == len(name) and len(name) <= (4 if is_distinct else 1)
