"""The shell text that a file monitor runs. A file's name reaches it only through variables."""

import re

# A name that begins with a dash must not pass for an option.
_PLACE = """BTFILEMON_DIR=${TOCKD_FILE%/*}; BTFILEMON_DIR=${BTFILEMON_DIR:-/}; BTFILEMON_FILE=${TOCKD_FILE##*/}
case $BTFILEMON_FILE in -*) BTFILEMON_FILE=./$BTFILEMON_FILE;; esac
"""
_ENTER = 'cd "$BTFILEMON_DIR" || exit\n'
_ENTER_IF_THERE = 'cd "$BTFILEMON_DIR" 2>/dev/null || cd /\n'
_VARIABLES = {"%f": "BTFILEMON_FILE", "%d": "BTFILEMON_DIR"}
_TOKEN = re.compile(r"%[%fd]|\$\(|.", re.DOTALL)


def for_script(path: str, is_deletion: bool, time_code: str) -> list[str]:
    """The script gets the name, the folder, the size and, with one of `stat`'s codes for it, a date and a time."""
    facts = f'$(stat -Lc "%s {time_code}" "$TOCKD_FILE" | cut -d. -f1 | tr - /)'
    size = "0" if is_deletion else "${facts:-0}"
    text = "" if is_deletion else f"facts={facts}\n"
    text += f'exec "$1" "$BTFILEMON_FILE" "$BTFILEMON_DIR" {size}\n'
    return ["/bin/sh", "-c", _start(is_deletion) + text, "btfilemon", path]


def for_command(command: str, is_deletion: bool) -> list[str]:
    return ["/bin/sh", "-c", _start(is_deletion) + with_variables(command), "btfilemon"]


def _start(is_deletion: bool) -> str:
    return _PLACE + (_ENTER_IF_THERE if is_deletion else _ENTER)


def with_variables(command: str) -> str:
    """Makes each `%f` and `%d` a variable that stays one word, whatever quotes it stands in."""
    opened, is_escaped, parts = [""], False, []
    for token in _TOKEN.findall(command):
        within = opened[-1]
        if is_escaped:
            is_escaped = False
        elif name := _VARIABLES.get(token):
            word = f'${{{name}+"${name}"}}'  # the same inside double quotes and outside
            token = f"'{word}'" if within == "'" else word
        elif token == within:
            opened.pop()
        elif within != "'":
            is_escaped = token == "\\"
            if token in ('"', "`") or (token == "'" and within != '"'):
                opened.append(token)
            elif token == "$(" or (token == "(" and within != '"'):
                opened.append(")")
        parts.append(token)
    return "".join(parts)
