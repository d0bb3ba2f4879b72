"""The kinds of input that `convert` takes. Each recognises its own layout, and yields samples."""

SOURCE_KINDS = {
    "folders": "tfrec_cli.sources.folders:FoldersSource",
    "filenames": "tfrec_cli.sources.filenames:FilenamesSource",
    "table": "tfrec_cli.sources.table:TableSource",
    "arrays": "tfrec_cli.sources.arrays:ArraysSource",
    "coco": "tfrec_cli.sources.coco:CocoSource",
    "voc": "tfrec_cli.sources.voc:VocSource",
    "yolo": "tfrec_cli.sources.yolo:YoloSource",
    "labelme": "tfrec_cli.sources.labelme:LabelMeSource",
    "cvat": "tfrec_cli.sources.cvat:CvatSource",
    "labelstudio": "tfrec_cli.sources.labelstudio:LabelStudioSource",
    "kitti": "tfrec_cli.sources.kitti:KittiSource",
    "dota": "tfrec_cli.sources.dota:DotaSource",
    "cityscapes": "tfrec_cli.sources.cityscapes:CityscapesSource",
    "camvid": "tfrec_cli.sources.camvid:CamVidSource",
    "parquet": "tfrec_cli.sources.parquet:ParquetSource",
    "webdataset": "tfrec_cli.sources.webdataset:WebDatasetSource",
    "arrayrecord": "tfrec_cli.sources.arrayrecord:ArrayRecordSource",
    "records": "tfrec_cli.sources.records:RecordsSource",
}
