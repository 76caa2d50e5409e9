"""Tests that cannot run on Windows, by what they need. noxfile.py lists the files run there."""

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
        "test_a_mode_alone_on_a_patched_file_is_captured",
        "test_modes_are_kept_and_a_later_chmod_is_no_drift",
        "test_a_change_is_noticed[a patched mode]",
        "test_a_change_is_noticed[a payload's mode]",
    ],
    "symbolic links": [
        "test_a_links_target_starts_at_the_link_or_at_the_site_folder",
        "test_an_archive_inside_the_package_is_listed_and_keeps_modes_and_links",
    ],
    "signals": [
        "test_a_check_that_crashes_hangs_or_exits_has_failed_and_its_output_is_shown"
        "[import os; print('said so'); os.kill(os.getpid(), 11)-killed by signal 11]",
    ],
    "a POSIX shell, program, folder, locale or pipe": [
        "test_a_variables_value_reaches_the_shell_as_it_is",
        "test_an_archive_cannot_replace_what_everything_depends_on[{project}/venv/bin]",
        "test_an_ascii_locale",
        "test_what_is_not_captured_is_named",
        "test_checks_run_in_the_python_that_a_shim_picked",
        "test_what_is_no_interpreter[/bin/true-does not answer as Python]",
    ],
    "the `resource` module": [
        "test_large_files_are_streamed_in_and_into_the_undo_store",
    ],
    "uv, which does not start under Wine": [
        "test_a_venv_made_by_uv_with_a_pth_file_that_prints",
    ],
    "a global Python, and under Wine it is a conda environment": [
        "test_inside_a_project_a_global_python_has_to_be_named",
    ],
    "names that Windows does not allow": [
        "test_diff",
        "test_text_from_patches_and_packages_stays_text",
    ],
    "test tools that pip on Windows has installed": [
        "test_a_login_comes_from_keyring",
        "test_it_names_patchctl_by_where_it_came_from",
    ],
}


def need_of(name):
    names = {name, name.partition("[")[0]}
    return next((need for need, tests in TESTS.items() if not names.isdisjoint(tests)), "")
