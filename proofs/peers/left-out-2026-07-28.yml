# What cairn leaves out by design. The suite does not score its scenarios for tasks, which cairn leaves out too.
server:
  # Input requests: a call has all its arguments, or fails and says which it lacks.
  - input-required-result-basic-elicitation
  - input-required-result-missing-input-response
  - input-required-result-multi-round
  - input-required-result-multiple-input-requests
  - input-required-result-non-tool-request
  - input-required-result-request-state
  - input-required-result-result-type
  - input-required-result-tampered-state
  # Roots: only the person who starts the server grants directories.
  - input-required-result-basic-list-roots
  # Sampling: a store has nothing to ask a model, so no tool needs that capability.
  - input-required-result-basic-sampling
  - input-required-result-capability-check
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-missing-capability-http-400
