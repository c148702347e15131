def test_diagnostics_show_on_stderr_with_verbose_and_nowhere_without(lab):
    line = f"oneread.steps.workspace.session: Opening the workspace {lab.folder / '.oneread'}"
    plain = lab.cli("status")
    assert "oneread." not in plain.stdout + plain.stderr
    for arguments in [("status", "--verbose"), ("--verbose", "status", "--verbose")]:
        verbose = lab.cli(*arguments)
        assert (verbose.stderr.count(line), verbose.stdout) == (1, plain.stdout)
