"""The shell program that sets a job's folder, limits and redirections, and then becomes its interpreter.

Its text is made of fixed pieces, digits and checked names. All that a user wrote reaches it as arguments.
"""

from __future__ import annotations

from tockd.wire.errors import Invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BAD_DIRECTORY, NO_INTERPRETER, BAD_REDIRECTION, CANNOT_EXECUTE = 246, 248, 249, 255
CODES = ("%", "t", "s", "U", "G", "N0", "d1", "d2", "d3", "x1", "x2", "x3")

_SIGNS = ("<>>", "<>", "<|", "<&", ">>", ">&", "<", ">", "|")
_NORMAL_NICE = 20
_FIRST_LINE = 'tockd_line=$(/bin/sh -c {} </dev/null); tockd_word=$tockd_word${{tockd_line%%"\n"*}}'
# A pipe of the shell's own would hide the job's exit code behind the command's.
_FIFO = 'tockd_dir=$(command -p mktemp -d) && command -p mkfifo "$tockd_dir/pipe"'
_AS_FILE = 'for tockd_word do shift; case $tockd_word in -s|-) ;; *) set -- "$@" "$tockd_word";; esac; done'
# No plain shell can name a program, or open a file to read and append. A flag that dd sets stays on the open file.
_NAMED = """tockd_word=$(command -pv bash) && set -- "$tockd_word" -pc 'exec -a "$0" "$@"' "$tockd_title" "$@\""""
_APPEND = "command -p dd if=/dev/null oflag=append conv=notrunc status=none >&{}"
_NICE = (
    'for tockd_word in /usr/bin/nice /bin/nice; do [ -x $tockd_word ] && set -- $tockd_word -n {} "$@" && break; done'
)


def parse_redirection(text: str) -> tuple[int, str, str]:
    """The descriptor, the sign, and the file, command or other descriptor."""
    rest = text.lstrip().lstrip("0123456789")
    digits, rest = text.lstrip().removesuffix(rest), rest.lstrip()
    sign = next((sign for sign in _SIGNS if rest.startswith(sign)), "")
    target = rest[len(sign) :].strip()
    if not (sign and target):
        raise Invalid(f'-I wants such as ">file", "2>&1", "<file" or "|command"; got "{text}"')
    if len(digits) > 1 or (sign[-1] == "&" and target not in tuple("0123456789-")):
        raise Invalid(f'-I: descriptors go from 0 to 9; got "{text}"')
    return int(digits) if digits else int(sign[0] != "<"), sign, target


def replaces_input(settings: dict[str, Any]) -> bool:
    return any(parse_redirection(text)[0] == 0 for text in settings["redirections"])


def has_codes(text: str) -> bool:
    return "%" in text and any(f"%{code}" in text for code in CODES)


def wrapper(settings: dict[str, Any], interpreter: dict[str, Any], facts: dict[str, Any]) -> list[str]:
    """`facts` has the `owner`, `group` and `load` that the % codes stand for."""
    program = _Program(settings, facts)
    for name in settings["coded_names"]:
        if name.isascii() and name.isidentifier():
            program.lines.append(f'tockd_word=; {program.filler()} "${name}"; {name}=$tockd_word')
    program.lines.append(f"umask {int(settings['umask']):03o}")
    if settings["ulimit"]:
        program.lines.append(f"ulimit -f {int(settings['ulimit'])}")
    program.lines.append(f"cd -- {program.word(settings['directory'], 'd', codes=False)} || exit {BAD_DIRECTORY}")
    arguments = [program.word(text, f"a{place}", home=False) for place, text in enumerate(settings["arguments"])]
    for text in settings["redirections"]:
        program.redirect(*parse_redirection(text))
    is_named = interpreter["titled"] and settings["title"]
    if is_named:
        program.lines.append(f"tockd_title={program.value(settings['title'])}")
    program.lines.append(f"shift {len(program.values)}")
    missing = f"case $1 in */*) exit {CANNOT_EXECUTE};; *) exit {NO_INTERPRETER};; esac"
    program.lines.append(f'case $1 in */*) [ -x "$1" ];; *) command -v "$1" >/dev/null;; esac || {missing}')
    if replaces_input(settings):  # the script then comes as a file, or the input would be run in its place
        program.lines.append(_AS_FILE)
    elif arguments and interpreter["command"][-1] == "-s":
        arguments.insert(0, "--")
    if is_named:
        program.lines.append(_NAMED)
    if interpreter["nice"] != _NORMAL_NICE:
        program.lines.append(_NICE.format(int(interpreter["nice"]) - _NORMAL_NICE))
    program.lines.append(" ".join(['exec "$@"', *arguments]))
    return ["/bin/sh", "-c", "\n".join(program.lines), "btr", *program.values]


class _Program:
    def __init__(self, settings: dict[str, Any], facts: dict[str, Any]) -> None:
        self.lines: list[str] = []
        self.values: list[str] = []
        self._known = settings | facts
        self._has_filler = False

    def value(self, text: object) -> str:
        self.values.append(str(text))
        return f'"${{{len(self.values)}}}"'

    def word(self, text: str, name: str, home: bool = True, codes: bool = True) -> str:
        """How to spell `text` with its variables, commands and codes expanded."""
        if not any(sign in text for sign in "$`%~"):
            self.lines.append(f"tockd_{name}={self.value(text)}")
            return f'"$tockd_{name}"'
        user = text[1:].partition("/")[0]
        is_home = home and text[0] == "~" and user.isascii() and all(one.isalnum() or one in "._-" for one in user)
        self.lines.append(f"tockd_word=~{user}" if is_home else "tockd_word=")
        for kind, piece in _pieces(text[len(user) + 1 :] if is_home else text):
            if kind == "$":
                self.lines.append(f"tockd_word=$tockd_word${piece}")
            elif kind == "`":
                self.lines.append(_FIRST_LINE.format(self.value(piece)))
            elif codes and has_codes(piece):
                self.lines.append(f"{self.filler()} {self.value(piece)}")
            elif piece:
                self.lines.append(f"tockd_word=$tockd_word{self.value(piece)}")
        self.lines.append(f"tockd_{name}=$tockd_word")
        return f'"$tockd_{name}"'

    def filler(self) -> str:
        """The function that adds its argument, with the % codes filled in, to the word in hand."""
        if not self._has_filler:
            self._has_filler, known = True, self._known
            numbers = (
                "$TOCKD_JOB_ID" if known["repeat"] else "$TOCKD_RUN_ID",
                int(known["priority"]),
                int(known["load"]),
            )
            texts = [self.value(known[key]) for key in ("title", "interpreter", "owner", "group", "host")]
            meanings = ["%", *texts, *numbers, *(f"$(printf %x {number})" for number in numbers)]
            cases = "".join(
                f'"{code}"*) tockd_word=$tockd_word$tockd_{place} tockd_rest=${{tockd_rest#"{code}"}};; '
                for place, code in enumerate(CODES)
            )
            self.lines[:0] = [
                " ".join(f"tockd_{place}={meaning}" for place, meaning in enumerate(meanings)),
                "tockd_fill() { tockd_rest=$1; while case $tockd_rest in *%*) ;; *) false;; esac; do",
                'tockd_word=$tockd_word${tockd_rest%%"%"*} tockd_rest=${tockd_rest#*"%"}',
                f"case $tockd_rest in {cases}*) tockd_word=$tockd_word%;; esac",
                "done; tockd_word=$tockd_word$tockd_rest; }",
            ]
        return "tockd_fill"

    def redirect(self, descriptor: int, sign: str, target: str) -> None:
        if sign[-1] == "&":
            opening = f"command exec {descriptor}{sign}{target}"
        elif sign == "<>>":
            opening = f"command exec {descriptor}<>{self.word(target, 'f')} && {_APPEND.format(descriptor)}"
        elif sign[-1] != "|":
            opening = f"command exec {descriptor}{sign}{self.word(target, 'f')}"
        else:
            command = self.value(target)  # its own shell expands the variables
            if has_codes(target):
                self.lines.append(f"tockd_word=; {self.filler()} {command}")
                command = '"$tockd_word"'
            theirs, ours = ("<", ">") if sign == "|" else (">", "<")
            pipe = '"$tockd_dir/pipe"'
            opening = f"{_FIFO} && {{ /bin/sh -c {command} {theirs}{pipe} & }} && command exec {descriptor}{ours}{pipe}"
            opening += ' && command -p rm -r "$tockd_dir"'
        self.lines.append(f"{opening} || exit {BAD_REDIRECTION}")


def _pieces(text: str) -> list[tuple[str, str]]:
    """Plain text, the names of variables ("$") and commands ("`"). A backslash makes either sign plain."""
    pieces, plain, place = [], "", 0
    while place < len(text):
        sign, place = text[place], place + 1
        name, end = _variable_at(text, place) if sign == "$" else ("", place)
        if sign == "\\" and text[place : place + 1] in ("$", "`"):
            plain, place = plain + text[place], place + 1
        elif name:
            pieces += [("", plain), ("$", name)]
            plain, place = "", end
        elif sign == "`" and (end := text.find("`", place)) >= 0:
            pieces += [("", plain), ("`", text[place:end])]
            plain, place = "", end + 1
        else:
            plain += sign
    return [*pieces, ("", plain)]


def _variable_at(text: str, place: int) -> tuple[str, int]:
    """The name, if one is there, and where it ends."""
    start = end = place + text.startswith("{", place)
    while end < len(text) and text[end].isascii() and (text[end].isalnum() or text[end] == "_"):
        end += 1
    is_whole = text[start:end].isidentifier() and (start == place or text.startswith("}", end))
    return (text[start:end], end + start - place) if is_whole else ("", place)
