"""Getting reports and photographs out: route, deliver, resend and storage commitment.

Of the other jobs it may import only `pipeline/`.
"""
