"""What bulk queries keep and read: blobs, case sets, schedules and other databases."""
