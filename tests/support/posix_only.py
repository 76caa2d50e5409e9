"""The tests that cannot run on Windows, by what they need. Every other test runs there."""

FILES = {
    # These fork, or set limits with `resource`. tests/system has crashes and races for any system.
    "test_clean_failures.py",
    "test_crashes.py",
    "test_faults.py",
    "test_limits.py",
    "test_no_locks.py",
    "test_permissions.py",
    "test_power_loss.py",
    "test_races.py",
    "test_recovery.py",
    "test_state_machine.py",
}

# A name without brackets stands for all of a test's cases.
TESTS = {}


def need_of(name):
    names = {name, name.partition("[")[0]}
    return next((need for need, tests in TESTS.items() if not names.isdisjoint(tests)), "")
