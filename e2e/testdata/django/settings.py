"""Every application of Django's that has migrations, on the database at PGPORT."""

SECRET_KEY = "for tests"
SITE_ID = 1
DATABASES = {
    "default": {"ENGINE": "django.db.backends.postgresql", "HOST": "127.0.0.1", "USER": "postgres", "NAME": "postgres"}
}
INSTALLED_APPS = [
    f"django.contrib.{name}"
    for name in ["admin", "auth", "contenttypes", "flatpages", "redirects", "sessions", "sites"]
]
