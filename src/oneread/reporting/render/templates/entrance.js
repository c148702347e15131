// A server never sees the fragment by which MLflow names its pages, so the choice is made here.
// On the way, this sets those of MLflow's preferences that the reader has not set themselves.
function preset(key, value) {
  if (localStorage.getItem(key) === null) localStorage.setItem(key, JSON.stringify(value));
}

// MLflow forgets a shared view on Back or reload, and then shows the one that it keeps here.
function remember(experiment, view) {
  const key = `MLflowLocalStorage-1.1-ExperimentPage-["${experiment}"]-ReactComponentState`;
  const givenKey = `oneread.view.${experiment}`;
  const outline = (state) => JSON.stringify([state.selectedColumns, state.searchFilter || ""]);
  const kept = JSON.parse(localStorage.getItem(key)) || {};
  const hasScores = (kept.selectedColumns || []).some((name) => name.startsWith("metrics."));
  const given = localStorage.getItem(givenKey);
  if (!hasScores || (outline(kept) === given && outline(view) !== given)) {
    localStorage.setItem(key, JSON.stringify({ ...kept, ...view }));
    localStorage.setItem(givenKey, outline(view));
  }
}

try {
  preset("mlflow.workflowType_v1", "machine_learning");
  preset("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", true);
  const views = JSON.parse(document.getElementById("views").dataset.views);
  for (const [experiment, view] of Object.entries(views)) remember(experiment, JSON.parse(view));
} finally {
  location.replace(location.hash.startsWith("#/") ? `/?mlflow${location.hash}` : "/studies");
}
