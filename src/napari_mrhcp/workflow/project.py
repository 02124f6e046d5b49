"""The public face of the workflow."""

from napari_mrhcp.workflow import relinking
from napari_mrhcp.workflow.exchange import exporting, importing
from napari_mrhcp.workflow.finding import (
    detecting,
    detector_training,
    detectors,
    probing,
    proposing,
)
from napari_mrhcp.workflow.learning import calibrating, classifying, models, promise, training
from napari_mrhcp.workflow.results import adjusting, counting, evaluating, figures, reporting
from napari_mrhcp.workflow.review import (
    answer_tables,
    browsing,
    editing,
    painting,
    queueing,
    reviewing,
    status,
)
from napari_mrhcp.workflow.workspace import Workspace


class Project(Workspace):
    """A folder with a curation store, its models and a cache.

    `Project(folder)` opens one and `Project.create(folder, taxonomy)` makes one. The widget and
    the command line do everything through these methods.
    """

    import_ = importing.import_
    preview_import = importing.preview_import
    export = exporting.export
    export_layer = exporting.export_layer

    detect = detecting.detect
    count_replaceable = detecting.count_replaceable
    add_segmentation = detecting.add_segmentation
    train_detector = detector_training.train_detector
    stopped_training = detector_training.stopped_training
    use_detector = probing.use_detector
    export_detector = detectors.export_detector
    find_objects = proposing.find_objects
    outline_at = proposing.outline_at
    outline_marks = proposing.outline_marks

    train = training.train
    calibrate = calibrating.calibrate
    learn = models.learn
    classify = classifying.classify
    sheet = classifying.table
    sheets = classifying.tables
    refresh = classifying.refresh
    outlines = classifying.outlines

    queue = queueing.queue
    browse = browsing.browse
    decide = reviewing.decide
    decide_from = answer_tables.decide_from
    undo = reviewing.undo
    redo = reviewing.redo
    log = reviewing.log

    add_outlines = editing.add_outlines
    mend = editing.mend
    paint = painting.paint
    erase = painting.erase
    delete = editing.delete
    merge = editing.merge
    split = editing.split
    remove_images = editing.remove_images
    update_images = editing.update_images
    set_taxonomy = editing.set_taxonomy
    relink = relinking.relink

    use_model = models.use_model
    freeze = models.freeze
    set_audit_rate = models.set_audit_rate
    export_model = models.export_model
    import_model = models.import_model
    models = models.models

    counts = counting.counts
    evaluate = evaluating.evaluate
    reliability = evaluating.reliability
    shape_sets = adjusting.shape_sets
    correct_priors = adjusting.correct_priors
    remove_adjustment = adjusting.remove_adjustment
    report = reporting.report
    save_overlay = figures.save_overlay
    save_montage = figures.save_montage

    promise = promise.promise
    tallies = status.tallies
    status = status.status
