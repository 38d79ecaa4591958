"""The exact search of one least-squares problem: executors that call the compiled kernel."""
