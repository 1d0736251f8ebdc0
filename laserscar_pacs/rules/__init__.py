"""The triage rules, as pure functions: for one study, under review, and over visits."""
