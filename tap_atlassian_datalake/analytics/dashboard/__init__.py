"""`--dashboard`: one HTML page of flow, epic and sprint charts, from the marts that dbt built.

`marts` reads the rows that the charts need, `content` divides them by project and slice, `charts`
turns each part into numbers, and `page` writes those into the page, whose scripts draw them.
"""
