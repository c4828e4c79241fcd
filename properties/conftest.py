"""Hypothesis profiles. Choose one with `--hypothesis-profile`; the default is `dev`."""

from hypothesis import HealthCheck, Phase, settings

# A first example may compile a kernel or build the Lean checker, so nothing here is timed.
_UNTIMED = settings(deadline=None, suppress_health_check=[HealthCheck.too_slow])

settings.register_profile("dev", _UNTIMED, max_examples=25)
settings.register_profile("ci", _UNTIMED, max_examples=100, derandomize=True, print_blob=True)
settings.register_profile("thorough", _UNTIMED, max_examples=2000)
# A mutant only has to fail, so its example is not shrunk.
settings.register_profile(
    "mutants",
    settings.get_profile("ci"),
    phases=[Phase.explicit, Phase.generate],
    report_multiple_bugs=False,
)


def pytest_configure(config):
    settings.load_profile(config.getoption("hypothesis_profile") or "dev")
