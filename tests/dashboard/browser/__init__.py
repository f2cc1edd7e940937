"""The app in Chromium. As a package, these tests can share one browser and close it when they end."""
