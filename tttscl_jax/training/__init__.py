"""One sharded, checkpointed training loop, and the losses that it minimises."""
