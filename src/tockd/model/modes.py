"""Who, besides its owner, may see, operate and change a job, a run or a variable."""

Mode = int
