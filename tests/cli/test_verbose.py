from tests.support.lab import finish


def test_diagnostics_show_on_stderr_with_verbose_and_nowhere_without(lab):
    line = f"oneread.steps.workspace.session: Opening the workspace {lab.folder / '.oneread'}"
    plain = finish(lab.start("status"))
    assert "oneread." not in plain.stdout + plain.stderr
    for arguments in [("status", "--verbose"), ("--verbose", "status", "--verbose")]:
        verbose = finish(lab.start(*arguments))
        assert (verbose.stderr.count(line), verbose.stdout) == (1, plain.stdout)
