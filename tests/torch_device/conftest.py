#: Its files need torch, and test_device.py runs them by name in processes of their own.
collect_ignore = ["inside"]
