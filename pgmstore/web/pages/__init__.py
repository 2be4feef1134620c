"""The routes for people, a file for each subject. Pages have no scripts: their state is in their links."""

from typing import Final

from pgmstore.web.pages import diff, jobs, models, query, schedules, session

ROUTES: Final = [*session.route, *models.route, *query.route, *diff.route, *jobs.route, *schedules.route]
