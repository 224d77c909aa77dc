WRONG = {
    "10-flat-loss": [
        ("processor(images,", "processor(images / 255,", "still all but blank"),
        ("processor(images,", "processor(images, do_rescale=False,", "nothing rescales"),
        ('processor(images, return_tensors="pt")["pixel_values"]', "images / 127.5 - 1", "as `processor` says"),
    ],
    "10-cached": [
        ("images.float() / 255", "v2.functional.to_dtype(images, scale=True)", "still black"),
        ("/ 255", "/ images.max()", "Only 255 should become 1"),
    ],
    "10-stops": [
        (".clamp(min=1e-6)", "", "not finite"),
        ("floats.std(**each).clamp(min=1e-6)", "floats.std()", "Each ordinary picture"),
    ],
    "10-speech": [
        ("rate, wanted)", "wanted, wanted)", "as 880 Hz"),
        ("rate, wanted)", "8000, wanted)", "In a file at 22,050 Hz"),
    ],
    "10-lean": [
        ("torch.stack([v2.RandomRotation(40)(image) for image in images / 255])", "v2.RandomRotation(40)(images / 255)", "all alike"),
        ("RandomRotation(40)", "RandomRotation((0, 40))", "not by -40° to 40°"),
        ("images / 255", "images.float()", "scaled to 0..1"),
    ],
    "10-noise": [
        ("torch.randn_like(batch)", "torch.randn(batch.shape, generator=torch.Generator().manual_seed(0))", "only 8 of 32"),
        ("0.1 * torch.randn_like(batch)", "torch.randn_like(batch)", "not 0.5 ± 0.1"),
    ],
    "10-stream": [
        ("rows[worker.id :: worker.num_workers]", "rows", "come more than once"),
        ("worker.id :: worker.num_workers", "worker.id * 21 : worker.id * 21 + 21", "1 of 64 samples are never seen"),
        (" if worker else rows", "", "AttributeError"),
    ],
    "10-ranks": [
        ("DataLoader(dataset, 8)", "DataLoader(dataset, 8, sampler=DistributedSampler(dataset, ranks, rank))", "32 of 64 samples are never seen"),
        ("num_processes=ranks, process_index=rank", "num_processes=1, process_index=0", "come more than once"),
    ],
}  # fmt: skip

RIGHT = {}
