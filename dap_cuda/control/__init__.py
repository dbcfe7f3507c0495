"""Run control: the run state, plans, and what each stop means."""
