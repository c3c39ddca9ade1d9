"""The control laws. Each turns a task into a law, which the supervisor makes safe."""
