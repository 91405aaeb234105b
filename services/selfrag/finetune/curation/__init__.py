"""The consumer: it picks out weak answers, repairs them, and stores what they teach."""
