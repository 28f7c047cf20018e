"""What every task needs: the job that it runs, and the files that it reaches."""
