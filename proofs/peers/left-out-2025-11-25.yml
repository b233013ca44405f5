# What cairn leaves out by design.
server:
  # Sampling: a store has nothing to ask a model.
  - tools-call-sampling
  # Elicitation: a call has all its arguments, or fails and says which it lacks.
  - tools-call-elicitation
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
  # Protocol logging: deprecated in 2026-07-28. cairn logs to standard error.
  - logging-set-level
  - tools-call-with-logging
  # Subscriptions: blobs never change, and other processes change the rest without telling this one.
  - resources-subscribe
  - resources-unsubscribe
