"""What the services share: settings, servers, storage and models. Internal."""
