"""The steps in order: pull, read, plan, write, verify, card, push."""
