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
    # Its scripts are for a POSIX shell.
    "test_record.py",
    "test_state_machine.py",
}

# A name without brackets stands for all of a test's cases.
TESTS = {
    "an execute bit": [
        "test_a_copy_does_not_wipe_out_an_earlier_patch_unasked",
        "test_modes_are_kept_and_a_later_chmod_is_no_drift",
        "test_a_change_is_noticed[a patched mode]",
        "test_a_change_is_noticed[a payload's mode]",
    ],
    "symbolic links": [
        "test_a_links_target_starts_at_the_link_or_at_the_site_folder",
    ],
    "signals": [
        "test_a_check_that_crashes_hangs_or_exits_has_failed_and_its_output_is_shown"
        "[import os; print('said so'); os.kill(os.getpid(), 11)-killed by signal 11]",
    ],
    "names that Windows does not allow": [
        "test_diff",
    ],
    "a patchctl that Windows installed": [
        "test_it_names_patchctl_by_where_it_came_from",
    ],
}


def need_of(name):
    names = {name, name.partition("[")[0]}
    return next((need for need, tests in TESTS.items() if not names.isdisjoint(tests)), "")
