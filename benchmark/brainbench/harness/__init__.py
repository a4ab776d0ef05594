"""Plans a run, executes and resumes it, and assembles the result."""
