"""The application, where `celery --app` looks for it."""
import os

from clients.frameworks.celery_app import create

app = create(os.environ["WEIR_URL"])
app.set_default()
