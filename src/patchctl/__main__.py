from patchctl.cli.main import run

run()
