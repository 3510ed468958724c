"""What `check` refuses in a workflow, and where it says that the fault is."""

OK = "shell: 'true'"
# By file: its text, and the start and some words of the error.
FAULTS = {
    "cycle": (f"steps:\n- {{name: a, {OK}, needs: b}}\n- {{name: b, {OK}, needs: a}}", "2: steps[0].needs", "cycle"),
    "itself": (f"steps:\n- {{name: a, {OK}, needs: a}}", "2: steps[0].needs", "a needs a"),
    "needs": (f"steps:\n- {{name: load, {OK}}}\n- {{{OK}, needs: laod}}", "3: steps[1].needs", 'mean "load"'),
    "twice": (f"steps:\n- {{name: a, {OK}}}\n- {{name: a, {OK}}}", "3: steps[1].name", '"a" too'),
    "unknown": (f"steps:\n- {{{OK}, when: steps.x.output}}", "2: steps[0].when", 'no earlier step is called "x"'),
    "later": (f"steps:\n- {{{OK}, when: steps.x.output}}\n- {{name: x, {OK}}}", "2: steps[0].when", "may not have"),
    "field": (f"steps:\n- {{name: x, {OK}}}\n- {{{OK}, when: steps.x.outptu}}", "3: steps[1].when", 'mean "output"'),
    "param": (f"{OK}\nwhen: params.mode", "2: when", 'no parameter is declared as "mode"'),
    "variable": ("params: {mode: x}\nshell: echo $PARAM_MOOD", "2: shell", "PARAM_MODE"),
    "row": (f"{OK}\nenv: {{A: '{{{{ row.a }}}}'}}", "2: env.A", "only inside a foreach"),
    "column": (f"{OK}\nforeach: [{{area: n}}]\nwhen: row.aera", "3: when", 'mean "area"'),
    "sources": (f"{OK}\nforeach: {{glob: a, file: b}}", "2: foreach", "exactly one"),
    "otherwise": (f"{OK}\notherwise: fail", "2: otherwise", '"when"'),
    "handler": (f"{OK}\nalways:\n- {{{OK}, needs: x}}", "3: always[0].needs", '"x"'),
    "ping": ("steps:\n- trigger: ping", "2: steps[0].trigger", "ping triggers ping"),
    "caller": ("trigger:\n  job: callee\n  params: {mood: x}", "3: trigger.params.mood", 'mean "mode"'),
}


def test_each_fault_is_named_with_its_file_line_and_key(sqlite_site):
    sqlite_site.write("jobs/callee.yaml", f"params: {{mode: x}}\n{OK}")
    for name, (text, _, _) in FAULTS.items():
        sqlite_site.write(f"jobs/{name}.yaml", text)
    lines = sqlite_site.tockd("check", "jobs", status=2).stderr.splitlines()
    for name, (_, place, words) in FAULTS.items():
        assert [line for line in lines if f"jobs/{name}.yaml:{place}: " in line and words in line], (name, lines)
    assert not [line for line in lines if "callee.yaml" in line]
