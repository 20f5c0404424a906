"""What a family works with: a `Draft`, which ends as a `Conversion`."""
