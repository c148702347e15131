// Runs in MLflow's own page, before MLflow does. It sends the bare address on to the studies, and
// sets those of MLflow's preferences that the reader has not set themselves.
(() => {
  // A server never sees the fragment by which MLflow names its pages, so the choice is made here.
  if (!location.search && !location.hash.startsWith("#/")) return location.replace("/studies");

  const TABLE_STATE = /^MLflowLocalStorage-1\.1-ExperimentPage-\["(\d+)"\]-ReactComponentState$/;
  const getItem = Storage.prototype.getItem;
  const read = (key) => getItem.call(localStorage, key);
  const outline = (state) => JSON.stringify([state.selectedColumns, state.searchFilter || ""]);

  function preset(key, value) {
    if (read(key) === null) localStorage.setItem(key, JSON.stringify(value));
  }

  // The request blocks, since MLflow reads its table's state without waiting for anything.
  function describe(experiment) {
    const request = new XMLHttpRequest();
    request.open("GET", `/ajax-api/2.0/mlflow/experiments/get?experiment_id=${experiment}`, false);
    request.send();
    const { creation_time, tags = [] } = JSON.parse(request.responseText).experiment;
    const saved = tags.find((tag) => tag.key === "mlflow.sharedViewState.oneread");
    return { created: String(creation_time), view: saved && JSON.parse(saved.value) };
  }

  // MLflow applies a saved view only from a link that has nothing else in it. On Back, on reload
  // and from a colleague's address bar it shows the state that it keeps under `key`.
  function remember(key, experiment) {
    const { created, view } = describe(experiment);
    const [givenKey, createdKey] = [`oneread.view.${experiment}`, `oneread.created.${experiment}`];
    // Another workspace on this address had an experiment with the same number.
    if (![null, created].includes(read(createdKey))) localStorage.removeItem(key);
    localStorage.setItem(createdKey, created);
    if (!view) return;
    const kept = JSON.parse(read(key)) || {};
    const hasScores = (kept.selectedColumns || []).some((name) => name.startsWith("metrics."));
    if (!hasScores || (outline(kept) === read(givenKey) && outline(view) !== read(givenKey))) {
      localStorage.setItem(key, JSON.stringify({ ...kept, ...view }));
      localStorage.setItem(givenKey, outline(view));
    }
  }

  // In a study that has no shortlist, an address with that filter would hide every run.
  function dropStaleFilter() {
    const [path, query] = location.hash.split("?");
    const [fields, experiment] = [new URLSearchParams(query), path.match(/^#\/experiments\/(\d+)/)];
    if (!(experiment && fields.get("searchFilter")?.includes("oneread_shortlist"))) return;
    if (describe(experiment[1]).view?.searchFilter) return;
    fields.set("searchFilter", "");
    history.replaceState(null, "", `${path}?${fields}`);
  }

  Storage.prototype.getItem = function (key) {
    const table = this === localStorage && TABLE_STATE.exec(key);
    try {
      if (table) remember(key, table[1]);
    } catch (error) {
      console.warn("oneread could not preset the table:", error);
    }
    return getItem.call(this, key);
  };
  preset("mlflow.workflowType_v1", "machine_learning");
  preset("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", true);
  dropStaleFilter();
})();
