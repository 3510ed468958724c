"""What a process is fed and signalled, and hooks that pass on what it said."""

import email
import email.policy
import os

from harness import eventually


def test_input_arguments_and_the_timeouts_signal(sqlite_site, sqlite_client):
    odd = "it's $(touch MARK) {{ date }}"
    steps = [
        {"exec": ["sh", "-c", "wc -c >> out"], "stdin": "x" * 300_000},
        {"shell": "cat >> out", "stdin": f"{odd}\n", "when": {"shell": 'test -z "$(cat)"'}},
        {"shell": 'echo "$1|$2" >> out', "arguments": ["-x", odd]},
        {"shell": 'echo "$0|$1" >> out', "arguments": ["a"], "interpreter": "/bin/sh -c"},
        {"shell": 'read -r line\nown text\necho "$line|$1" >> out', "arguments": ["-b"], "script_on_stdin": True},
        {"literal": True, "shell": 'echo "{{ date }}$V" >> out', "env": {"V": "{{ run.id }}"}},
        {"shell": 'echo "$V" >> out', "env": {"V": "{{ date }}"}},
        {"shell": "trap 'echo USR1 >> out' USR1; sleep 60 & wait", "timeout": 0.3, "timeout_signal": "usr1"},
    ]
    sqlite_client.apply({"name": "j", "timezone": "UTC", "steps": steps})
    sqlite_client.trigger("j")
    sqlite_client.wait()
    said = ["300000", odd, f"-x|{odd}", "/bin/sh|a", "own text|-b", "{{ date }}{{ run.id }}", "2026-06-01", "USR1"]
    assert sqlite_site.lines("out") == said


def test_output_is_mailed_masked_and_bounded(sqlite_site, clock):
    sqlite_site.write("home/config.yaml", "smtp: {outbox: outbox}")
    sqlite_site.tockd("secret", "set", "key", input="hunter2-hunter2")
    jobs = {
        "quiet": ("required", {"shell": "true"}),
        "told": ("include", {"shell": "true"}),
        "loud": ("required", {"shell": r"printf 'hunter2-hunter2 {{ 7*7 }}\0\377\n'; seq 200000; exit 3"}),
        "flow": ("required", {"steps": [{"name": "a", "shell": "true"}, {"name": "b", "shell": "echo hi >&2"}]}),
    }
    with sqlite_site.serving_on(clock):
        for name, (output, job) in jobs.items():
            hook = {"on": ["succeeded", "failed"], "mail": "ops@example.org", "output": output}
            sqlite_site.client.apply({"name": name, "hooks": hook, **job})
            sqlite_site.client.trigger(name)
        sqlite_site.client.wait()
    mails = [
        email.message_from_bytes(path.read_bytes(), policy=email.policy.default)
        for path in sqlite_site.home.glob("outbox/*")
    ]
    texts = {mail["Subject"].split()[1]: mail.get_content().replace("\r\n", "\n") for mail in mails}
    assert sorted(texts) == ["flow", "loud", "told"]
    assert texts["flow"].endswith("\n\n== b ==\nhi\n")
    assert "hunter2" not in texts["loud"]
    assert all(part in texts["loud"] for part in ("{{ 7*7 }}", "exit code 3", "bytes left out]", "\n200000\n"))
    assert len(texts["loud"]) < 66_000


def test_a_terminal_gets_a_notice_with_no_control_characters(sqlite_client):
    screen, terminal = os.openpty()
    hook = {"on": "succeeded", "terminal": os.ttyname(terminal), "output": "include"}
    sqlite_client.apply({"name": "j", "shell": r'printf "\033[2J\302\233$PARAM_N"', "params": {"n": ""}, "hooks": hook})
    for mode, word in ((0o600, "refused"), (0o620, "welcome")):
        os.fchmod(terminal, mode)
        sqlite_client.trigger("j", params={"n": word})
        sqlite_client.wait()
    shown = bytearray()
    eventually(lambda: shown.extend(os.read(screen, 4096)) or b"welcome" in shown)
    os.close(screen)
    os.close(terminal)
    assert b"j succeeded" in shown
    assert rb"\x1b[2J\x9bwelcome" in shown
    assert b"refused" not in shown
