"""What any gRPC service needs: settings, RPC, TLS, the database and telemetry."""
