"""Every clinical decision, as pure functions: triage, reviews, history, identity and routing.

It imports nothing of ours but `errors`: no database, file, clock or setting.
"""
