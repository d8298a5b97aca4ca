"""`--dashboard`: one HTML page of flow and sprint charts, from the marts that dbt built.

`marts` reads each mart into a small summary, `charts` turns a summary into one chart's numbers,
and `page` writes those into the page. The page's script draws them with Plotly.
"""
