"""The broker, which alone holds the forge's token and the journal, and the client that workers reach it with."""
