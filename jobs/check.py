"""spark-submit entry point. It takes the arguments of `topicscan check`."""

from topicscan.cli.app import run_job

if __name__ == "__main__":
    run_job("check")
