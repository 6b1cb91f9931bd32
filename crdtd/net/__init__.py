"""Moving bytes between devices: TLS, frames, dialling and discovery. It knows of no documents."""
