"""Seeded fault schedules that drive the real engine against the model forge."""
