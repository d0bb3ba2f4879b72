"""The kinds of input that `convert` takes. Each recognises its own layout, and yields samples."""

SOURCE_KINDS = {
    "folders": "tfrec_cli.sources.folders:FoldersSource",
    "filenames": "tfrec_cli.sources.filenames:FilenamesSource",
    "table": "tfrec_cli.sources.table:TableSource",
    "arrays": "tfrec_cli.sources.arrays:ArraysSource",
    "coco": "tfrec_cli.sources.coco:CocoSource",
    "voc": "tfrec_cli.sources.voc:VocSource",
    "yolo": "tfrec_cli.sources.yolo:YoloSource",
    "parquet": "tfrec_cli.sources.parquet:ParquetSource",
    "webdataset": "tfrec_cli.sources.webdataset:WebDatasetSource",
    "arrayrecord": "tfrec_cli.sources.arrayrecord:ArrayRecordSource",
    "records": "tfrec_cli.sources.records:RecordsSource",
}
