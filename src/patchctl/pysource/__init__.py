"""Python source as data: nothing here imports the code that it reads."""
